"""Speed, as ratios to llama-server in the same run. `python -m benches --help` has the options."""
