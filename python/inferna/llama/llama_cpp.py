"""The names that programs written for other llama.cpp bindings import from here."""

from ..models import download_model, get_hf_file, list_cached_models

__all__ = ["download_model", "get_hf_file", "list_cached_models"]
