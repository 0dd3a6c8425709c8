"""Reading and writing SARIF 2.1.0."""
