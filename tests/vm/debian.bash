# For the scripts that make a Debian root folder, and keep the result in the test cache.
cache=${BRIDLE_TEST_CACHE:-/var/cache/bridle-tests}

system_mirror() {
  # shellcheck disable=SC2016 # apt expands this
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# packages_in FILE...: as mmdebstrap takes them.
packages_in() {
  sed '/^#/d; /^$/d' "$@" | paste -sd,
}

# bootstrap SUITE FOLDER [MMDEBSTRAP'S OPTION...]
bootstrap() {
  local mirror
  mirror=$(system_mirror)
  if [[ -z $mirror ]]; then
    apt-get update -qq
    mirror=$(system_mirror)
  fi
  mmdebstrap --quiet --variant=apt --architectures=amd64 --dpkgopt=force-unsafe-io \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg "${@:3}" \
    "$1" "$2" "${mirror:?apt has no Debian mirror; add one to its sources}"
}

# cached KIND FUNCTION INPUT...: prints the folder for those input files. If it is missing, the function makes it, as
# "$work/result".
cached() {
  local folder
  folder=$cache/$1-$(cat "${BASH_SOURCE[0]}" "${@:3}" | sha256sum | cut -c1-16)
  mkdir -p "$cache"
  exec 9>"$cache/$1.lock"
  flock 9
  if [[ ! -d $folder ]]; then
    echo "Building $folder"
    work=$(mktemp -d "$cache/work.XXXXXX")
    trap 'rm -rf --one-file-system "$work"' EXIT
    chmod 755 "$work"
    "$2" 9>&-
    sync -f "$work"
    mv -T "$work/result" "$folder"
    find "$cache" -maxdepth 1 -name "$1-*" -mtime +7 -exec rm -r --one-file-system {} +
  fi >&2
  exec 9>&-
  touch "$folder"
  echo "$folder"
}
