"""The layer nearest to llama.cpp."""
