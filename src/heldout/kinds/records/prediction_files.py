"""Reading a classifier's predictions, and refusing without labels whatever would waste a spend."""

from decimal import Decimal
from pathlib import Path

from heldout.client.manifest import Manifest
from heldout.custody.populations.kinds import ClassificationPopulationKind
from heldout.errors import Invalid, format_count, format_list
from heldout.files import spelling
from heldout.files.file_io import decode_file_bytes_to_text
from heldout.files.spelling import BadValue, quote_value
from heldout.kinds.records.predicted_classes import PredictedClassReader
from heldout.kinds.records.probabilities import PROBABILITY_COLUMN_NAMES, PredictionProbabilityCollector
from heldout.kinds.records.records_scoring import ClassifierPredictions
from heldout.kinds.records.rows import read_csv_or_jsonl_rows
from heldout.kinds.sources import Output


def read_predictions(
    files: dict[Path, bytes], output: Output, manifest: Manifest, kind: ClassificationPopulationKind
) -> ClassifierPredictions:
    names, skipped = manifest.index_case_ids_by_user_name(), manifest.index_skipped_case_names()
    column = "prediction" if output.flagged_column == "flagged" else output.flagged_column
    predicted, costs = dict[str, str | None](), list[Decimal]()
    probabilities, classes = PredictionProbabilityCollector(kind.classes), PredictedClassReader(kind)
    first_lacking, is_blank = dict[str, tuple[str, int]](), True
    for file, data in files.items():
        asked = (output.case_column, column), ("cost", *PROBABILITY_COLUMN_NAMES)
        place, rows = read_csv_or_jsonl_rows(decode_file_bytes_to_text(data, file), file, *asked, has_content=False)
        for number, (name, text, cost, *stated), rest in rows:
            try:
                ids = names.find_opaque_ids_by_name(name := spelling.parse_case_id(name), unless=skipped)
                if not ids and skipped.find_opaque_ids_by_name(name):
                    continue
                if len(ids) != 1 or ids[0] in predicted:
                    raise _make_unknown_or_repeat_id_error(f"{place} {number}", name, is_repeated=len(ids) == 1)
                predicted[ids[0]] = answer = classes.parse_predicted_class(text)
                is_blank = is_blank and not text
                if answer is not None and not probabilities.collect_row_probability(ids[0], answer, stated, rest):
                    first_lacking.setdefault("probability", (place, number))
                if cost and spelling.blank_if_missing(cost):
                    costs.append(spelling.parse_non_negative_decimal(cost))
                else:
                    first_lacking.setdefault("cost", (place, number))
            except BadValue as error:
                raise error.prefix_error_with_location(f"{place} {number}") from None
    _require_all_cases_predicted(predicted, manifest, output)
    if is_blank:
        message = f'{output.path}: the column "{column}" is empty in every row.'
        raise Invalid("missing_case", message, 'If the arm did abstain on all, write "abstain".')
    classes.refuse_mangled_class_labels(str(output.path))
    for what, given in ("probability", probabilities.by_case), ("cost", costs):
        if given and what in first_lacking:
            place, number = first_lacking[what]
            message = f"{place} {number}: this row has no {what}, but other rows have one."
            raise Invalid("partly_stated", message, "Give it on every row, or on none.")
    probabilities.refuse_ambiguous_probabilities(str(output.path))
    total = spelling.format_decimal(sum(costs, Decimal())) if costs else None
    return ClassifierPredictions(predicted, probabilities.by_case or None, total)


def _require_all_cases_predicted(predicted: dict[str, str | None], manifest: Manifest, output: Output) -> None:
    if len(predicted) < len(manifest.cases):
        missing = sorted(case.names[0] for case in manifest.cases if case.id not in predicted)
        raise Invalid(
            "missing_case",
            f"{output.path} has no prediction on {format_count(len(missing), 'case')}: {format_list(missing)}.",
            'Give every case a row, with "abstain" if need be. A missing row is not an abstention.',
        )


def _make_unknown_or_repeat_id_error(where: str, name: str, *, is_repeated: bool) -> Invalid:
    if is_repeated:
        message = f"{where}: {quote_value(name)} is in more than one row."
        return Invalid("duplicate_case", message, "Keep one row for each case.")
    message = f"{where}: {quote_value(name)} does not name exactly one case of the population."
    return Invalid("unknown_case", message, "Use the ids that it was frozen or handed out with.")
