"""The admin API. `routes.py` lists its operations, for both the router and the OpenAPI document."""
