"""The dialect of Kubeflow Arena: its flags, its syntax, and their translation into a `Job`."""
