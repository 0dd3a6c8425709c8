"""Events, the state that they build, and the rules that admit them. No I/O, clock or chance."""
