"""Profiles: which metrics count, within which limits, and on whose authority."""

from evenhand.profiles.judging import Judgement, judge
from evenhand.profiles.profile import STANCES, Limit, Profile, built_in, load_profile, profile_text

__all__ = ["STANCES", "Judgement", "Limit", "Profile", "built_in", "judge", "load_profile", "profile_text"]
