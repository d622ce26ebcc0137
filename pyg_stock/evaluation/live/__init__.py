"""Is it still working? The ``record`` of each evening's predictions, and the ``verdict`` on it."""
