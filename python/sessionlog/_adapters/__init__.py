"""What the framework adapters share.

A session holds two layers, written in one batch. The framework's exact values are records (`journal`), which
only the adapter reads. The conversation is ordinary events (`transcript`), which the audit reads. A long text is
stored once, in its event, and records point at it (`trees`). `gate` runs a call at most once.
"""
