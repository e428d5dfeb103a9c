- id: counterpoint-check
  name: counterpoint check
  description: Search every schedule of each changed protocol.
  entry: counterpoint check
  language: python
  types: [python]
  files: (^|/)(protocols/.*|protocol)\.py$
