"""Custom models: how one is built, called and told from another. Its adapter is `models/user_model.py`."""
