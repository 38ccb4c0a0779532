"""`inferna check`: runs seeded models on each device, and compares them with a reference."""
