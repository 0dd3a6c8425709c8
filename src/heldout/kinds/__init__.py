"""The kinds of population. CONTRIBUTING.md says how to add one."""
