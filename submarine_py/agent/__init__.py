"""What runs in every container. Standard library only, on Python 3.6 or later.

It owns the wire and file formats that the client shares, and uses only relative imports, because it
travels alone under another package name.
"""
