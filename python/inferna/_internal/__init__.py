"""Despite its name, `build_config` is public."""
