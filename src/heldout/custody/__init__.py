"""The custody events, their state and the rules that admit them, with no I/O, clock or chance."""
