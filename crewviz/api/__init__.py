"""The public verbs and result objects: thin faces over the layers below."""
