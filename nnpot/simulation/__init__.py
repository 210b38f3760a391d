"""`md` and `export`: production dynamics in the engines that plugins bring."""
