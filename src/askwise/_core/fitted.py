from askwise._store.fitted import Fitted as Fitted  # Pickles of format 2 hold this name.
