"""The answer for a control room: how the network is now, how it will be, and where to look."""
