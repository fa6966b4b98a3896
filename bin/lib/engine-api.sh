# shellcheck shell=bash
# The few Engine API calls that scripts make, on the Unix socket that $engine_socket names.

# engine_call PATH [CURL OPTION]...
engine_call() {
    local path=$1
    shift
    curl -q --silent --fail --noproxy '*' --unix-socket "${engine_socket:?}" "$@" \
        "http://localhost$path"
}

engine_answers() {
    engine_call /_ping --max-time 5 >/dev/null
}

engine_has_image() {
    engine_call "/images/$1/json" >/dev/null
}

# engine_create_image NAME QUERY [CURL OPTION]...: a failure may answer 200, so the image is the
# proof. The reason is in the reply's last line.
engine_create_image() {
    local name=$1 query=$2 reply
    shift 2
    reply=$(engine_call "/images/create?$query" --request POST --no-fail --show-error "$@") &&
        engine_has_image "$name" && return
    tail -n 1 <<<"$reply" | sed -E 's/.*"message": ?"(([^"\\]|\\.)*)".*/\1/' >&2
    return 1
}

# engine_pull NAME: with no tag, the engine would pull every tag. Only docker has the user's logins.
engine_pull() {
    local name=$1
    case ${name##*/} in *:*) ;; *) name=$name:latest ;; esac
    if have docker && DOCKER_HOST=unix://$engine_socket docker pull --quiet "$name" >/dev/null; then
        return
    fi
    engine_create_image "$name" "fromImage=$name" --max-time 900
}

# engine_import TAR NAME:TAG
engine_import() {
    engine_create_image "$2" "fromSrc=-&repo=${2%:*}&tag=${2##*:}" \
        --header 'Content-Type: application/x-tar' --upload-file - <"$1"
}
