"""The route through the plain application API, which needs no help from the admin."""
