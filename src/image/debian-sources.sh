#!/bin/sh
# Prints apt sources for Debian 12: AIRLOCK_DEBIAN_MIRROR, else the host's own mirrors, else Debian's.
set -eu

keyring=/usr/share/keyrings/debian-archive-keyring.gpg
if [ ! -f "$keyring" ]; then
    echo "$keyring is missing: install the package debian-archive-keyring" >&2
    exit 1
fi

host_mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $1" 2>/dev/null |
        head -n 1
}

main=${AIRLOCK_DEBIAN_MIRROR:-$(host_mirror bookworm)}
security=${AIRLOCK_DEBIAN_SECURITY_MIRROR:-$(host_mirror bookworm-security)}
echo "deb [signed-by=$keyring] ${main:-http://deb.debian.org/debian} bookworm main"
echo "deb [signed-by=$keyring] ${security:-http://deb.debian.org/debian-security} bookworm-security main"
