"""How many tool tasks each agent solves. The tasks and their right answers are model-labelled."""
