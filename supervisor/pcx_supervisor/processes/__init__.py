"""Child processes: spawning them, their Unix users, ports, and time and memory limits."""
