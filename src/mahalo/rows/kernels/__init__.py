"""The few loops that touch rows. Each has a portable form and a compiled one."""
