"""The dashboard: all that it shows of one moment. The page itself is in `page/`."""
