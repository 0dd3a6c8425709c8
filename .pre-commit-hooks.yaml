- id: heldout-guard
  name: heldout guard
  description: Refuse a commit that names a repository reserved for a held-out evaluation.
  language: python
  entry: heldout guard --staged
  pass_filenames: false
  always_run: true
