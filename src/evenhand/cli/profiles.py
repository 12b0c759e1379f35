def profiles(name: str | None = None, /) -> None:
    """List the profiles, or print one to copy and edit.

    Example: `evenhand profiles actuarial > ours.toml`

    Args:
        name: The profile to print.
    """
    from evenhand.auditing.profiles.loading import built_in, load_profile, profile_text

    if name is not None:
        print(profile_text(name), end="")
        return
    for known in built_in():
        profile = load_profile(known)
        print(f"{known:<21}{profile.holds}")
        if profile.status:
            print(f"{'':<21}({profile.status.rstrip('.')})")
