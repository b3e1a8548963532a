from askwise._store.fitted import Format1Pickle as Fitted  # noqa: F401  Pickles of format 1 hold this name.
