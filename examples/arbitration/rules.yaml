rules:
  - id: request-to-shell
    mode: taint
    languages: [python]
    severity: ERROR
    message: A value from the request reaches a shell.
    metadata: { cwe: ["CWE-78"] }
    pattern-sources:
      - pattern: request.args
    pattern-sanitizers:
      - pattern: shlex.quote(...)
    pattern-sinks:
      - pattern: os.system(...)

  - id: formatted-query
    languages: [python]
    severity: WARNING
    message: A query is put together from text.
    metadata: { cwe: ["CWE-89"] }
    pattern-either:
      - pattern: $CURSOR.execute("..." % $VALUE)
      - pattern: $CURSOR.execute(f"...")
