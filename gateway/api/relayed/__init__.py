"""Audio, images, moderations and completions. `translators/relayed/routes.py` says how they differ."""
