"""Tells people what needs their attention, through the services that `notify` names."""
