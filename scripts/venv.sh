# Sourced by the other scripts, with $root set. Makes .venv, and brings it up to date when the pins change.
venv=$root/.venv
wanted=$(echo "$root" | cat - "$root/requirements.txt" "$root/pyproject.toml" | cksum)

if [ "$(cat "$venv/.installed" 2>/dev/null)" != "$wanted" ]; then
    for python in "${PYTHON:-python3}" python3.13 python3.12 python3.11 python ""; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
    done
    if [ -z "$python" ]; then
        echo "Error: Python 3.11 or newer is needed. If it is not on the PATH, set PYTHON to it." >&2
        exit 2
    fi
    echo "Setting up $venv. This happens once." >&2
    "$venv/bin/python" -m pip --version >/dev/null 2>&1 || "$python" -m venv "$venv"
    if ! "$venv/bin/python" -m pip install -r "$root/requirements.txt" -e "$root" >"$venv/install.log" 2>&1; then
        tail -n 20 "$venv/install.log" >&2
        echo "Error: the installation failed. The whole log is $venv/install.log" >&2
        exit 1
    fi
    echo "$wanted" >"$venv/.installed"
fi
