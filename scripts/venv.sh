# Sourced by the other scripts, with $root set, and $extras if they need more than running does.
# Makes .venv on the Python of .python-version, and brings it up to date when the pins change.
venv=$root/.venv
version=$(tr -d '[:space:]' <"$root/.python-version")
stamp=$venv/.installed${extras:+-$extras}
wanted=$(echo "$root $version" | cat - "$root/requirements.txt" "$root/pyproject.toml" | cksum)

# From the project's folder, where pyenv's shims read .python-version too.
path_if_right() {
    (cd "$root" && "$1" -c 'import sys
if "%d.%d" % sys.version_info[:2] != sys.argv[1]: sys.exit(1)
print(sys.executable)' "$version" 2>/dev/null)
}

find_python() {
    if [ -n "${PYTHON:-}" ]; then
        path_if_right "$PYTHON"
    else
        path_if_right "python$version" || path_if_right python3 || path_if_right python ||
            path_if_right "$(uv python find --system "$version" 2>/dev/null)"
    fi
}

# Pip is silent for a minute while it unpacks torch.
show_progress() {
    seconds=0
    while sleep 10 >/dev/null 2>&1 && kill -0 $$ 2>/dev/null; do
        seconds=$((seconds + 10))
        doing=$(awk '/^Collecting/ {now = "Fetching " $2} /^Installing collected/ {now = "Unpacking"} END {print now}' "$1")
        echo "  $seconds s  ${doing:-Starting}" >&2
    done
}

if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || [ ! -x "$venv/bin/python" ]; then
    if ! path_if_right "$venv/bin/python" >/dev/null || ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        if ! python=$(find_python); then
            echo "Error: Python $version is needed, and ${PYTHON:-no Python on the PATH} is ${PYTHON:+not }that version." >&2
            echo "Get it with \`uv python install $version\` or from python.org. If you have it, set PYTHON to its path." >&2
            exit 2
        fi
        "$python" -m venv --clear "$venv"
    fi
    echo "Installing into $venv. This happens once, and takes a few minutes." >&2
    : >"$venv/install.log"
    show_progress "$venv/install.log" >/dev/null &
    progress=$!
    status=0
    "$venv/bin/python" -m pip install --only-binary :all: --constraint "$root/requirements.txt" \
        --editable "$root${extras:+[$extras]}" >"$venv/install.log" 2>&1 || status=$?
    kill "$progress"
    if [ "$status" != 0 ]; then
        tail -n 20 "$venv/install.log" >&2
        echo "Error: the installation failed. The whole log is $venv/install.log" >&2
        exit 1
    fi
    echo "$wanted" | tee "$venv/.installed" >"$stamp"
fi
