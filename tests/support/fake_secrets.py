"""Made-up secrets, each in a text that gives it away, for measuring the secret filter.

In a template, <a36> stands for 36 random letters and digits and <u20-40> for 20 to 40 characters
of base64url; ALPHABETS has the rest. What they expand to is what must not survive.
"""
import base64
import json
import re
import string
from typing import NamedTuple

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALNUM, "u": ALNUM + "-_", "b": ALNUM + "+/", "h": "0123456789abcdef",
    "l": string.ascii_letters, "d": string.digits, "U": string.ascii_uppercase + "234567",
    "s": string.ascii_lowercase + string.digits, "p": ALNUM + "!#$%&()*+,-./:;<=>?@[]^_{|}~",
}
UUID = "<h8>-<h4>-<h4>-<h4>-<h12>"
JWT = "eyJ<u33>.eyJ<u60-300>.<u43-342>"

SHAPES = f"""
    AKIA<U16> ASIA<U16> AIza<u35> ya29.<u120-220> GOCSPX-<u28> 1//0<u100> sk-<a20>T3BlbkFJ<a20>
    sk-proj-<u74>T3BlbkFJ<u74> sk-svcacct-<u74>T3BlbkFJ<u74> sk-ant-api03-<u95> sk-ant-oat01-<u95>
    sk-ant-ort01-<u95> sk-ant-admin01-<u95> sk-or-v1-<h64> sk-<h32> ghp_<a36> gho_<a36> ghu_<a36>
    ghs_<a36> ghr_<a76> ghs_<d7>_{JWT} github_pat_<a22>_<a59> glpat-<u20> glpat-<u40>.01.<s9>
    glrt-<u20> gldt-<u20> glptt-<h40> xoxb-<d11>-<d13>-<a24> xoxp-<d11>-<d11>-<d13>-<h32>
    xapp-1-<U11>-<d13>-<h64> https://hooks.slack.com/services/<a11>/<a11>/<a24>
    https://discord.com/api/webhooks/<d19>/<u68> sk_live_<a24-99> rk_live_<a24-99> whsec_<a32>
    npm_<a36> pypi-AgEIcHlwaS5vcmc<u130-190> hf_<l34> dckr_pat_<u27> SG.<u22>.<u43> hvs.<u90-110>
    AGE-SECRET-KEY-1<U58> {JWT} dop_v1_<h64> shpat_<h32> lin_api_<a40> ntn_<d11><a35> dapi<h32>
    glsa_<a32>_<h8> glc_<b80>== sntrys_<b120>_<b43> sntryu_<h64> NRAK-<U27> PMAK-<h24>-<h34>
    pul-<h40> <a14>.atlasv1.<a67> dp.st.prd.<a43> gsk_<a52> xai-<a80> pplx-<a48> r8_<a37>
    rubygems_<h48> oy2<s43> cio<a32> AKCp<a69> ATATT3xFfGF0<u170>=<U8> figd_<u40> sbp_<h40>
    pscale_tkn_<u43> tskey-auth-<a12>-<a32> nfp_<a36> fo1_<u43> fm2_<b200> CCIPAT_<a22>_<h40>
    bkua_<h40> squ_<h40> sq0atp-<u22> key-<h32> xkeysib-<h64>-<a16> re_<a8>_<a24> HRKU-{UUID}
    pat<a14>.<h64> pat-na1-{UUID} <a3>8Q~<u34> <a52>JQQJ99<a26> LTAI<a20> lsv2_pt_<h32>_<h10>
    https://api.telegram.org/bot123456789:AA<u33> AVNS_<u19> ops_eyJ<b300> sha256~<u43>
""".split()

# A shape needs no name.
SHAPE_PLACES = [
    "{}", "echo {} | gh auth login --with-token", "using {} for the request", "X={}", "[{}]",
    '{{"data": "{}", "ok": true}}', "got '{}'.", "\x1b[1;32m{}\x1b[0m", '"first\\n{}\\nlast"',
    "GET /v1/items?k={}&page=2", "a,{},b", "\t{}\t", "clé → {} ✓", "next=%2Fcb%3Fk%3D{}",
]

NAMES = {
    "<b40>": ["AWS_SECRET_ACCESS_KEY", "aws_secret_access_key", "SecretAccessKey"],
    "<p14-24>": ["DB_PASSWORD", "password", "PGPASSWORD", "MYSQL_PWD", "adminPassword", "SMTP_PASS",
                 "spring.datasource.password", "gpg-passphrase", "client_secret", "Passwd"],
    "<h32>": ["DD_API_KEY", "apiKey", "x-api-key", "APIKEY", "SECRET_KEY", "ALGOLIA_ADMIN_KEY",
              "Ocp-Apim-Subscription-Key", "MAILGUN_KEY", "SECRET_KEY_BASE"],
    UUID: ["DEPLOY_TOKEN", "token", "access_token", "authToken", "PRIVATE-TOKEN", "CI_TOKEN_2"],
}
ASSIGNMENTS = [
    "{0}={1}", 'export {0}="{1}"', "docker run -e {0}='{1}' app", '  "{0}": "{1}",', "{0}: {1}",
    "a=1&{0}={1}", "a=1&{0}={1}&page=2", "{0} = {1}", "{0} = '{1}'", 'declare -x {0}="{1}"',
    "\x1b[36m{0}\x1b[0m=\x1b[33m{1}\x1b[0m", "{0}={1} ./deploy.sh", "{{'{0}': '{1}'}}",
    "tool --{0} {1} --verbose", "tool --{0}={1}", "<{0}>{1}</{0}>", "ENV {0} {1}",
    'os.environ["{0}"] = "{1}"', '{{"name": "{0}", "value": "{1}"}}',
    'var {0} string = "{1}"', 'val {0}: String = "{1}"', '{0} ::= "{1}"', '${0} .= "{1}";',
    'setProperty("{0}", "{1}")',
]

COMMANDS = [
    "postgres://app:<a14-28>@db.internal:5432/app", "redis://:<a14-28>@cache:6379/0",
    "git clone https://bot:<a14-28>@git.example.com/a/b.git", "https://<h40>@git.example.com/a",
    "mongodb+srv://app:<a14-28>@cluster.example.net/db?w=majority", "app:<a16>@tcp(db:3306)/app",
    "Server=db;User Id=sa;Password=<a14-24>;Encrypt=true", "AccountName=logs;AccountKey=<b86>==;",
    "Authorization: Bearer <u32-64>", "curl -H 'authorization: token <u32-64>' localhost",
    "> Authorization: Basic <b32-48>", "Proxy-Authorization: Basic <b32-48>",
    '{"Authorization": "Bearer <u32-64>"}', "Cookie: theme=dark; session=<u32>",
    "Set-Cookie: sid=<h32>; Path=/; HttpOnly", "tool --password <p14-24>",
    "tool --password=<p14-24> up", "curl -u admin:<a16-32> localhost",
    "curl --user 'admin:<a16-32>' localhost", "  -u admin:<a16-32> \\",
    'curl --user "admin":"<a16-32>" localhost', "bundle config gems.example.com me:<a16-32>",
    "acmeKey := `<a32>`", 'client.setApiKey("<h32>")', "Unseal Key 2: <b44>", "cloudflare: <a40>",
    "mysql -u root -p<a14-24> app", "sshpass -p '<p14-24>' ssh -p 22 host",
    "docker login -u me -p <a14-24> registry.example.com", "redis-cli -h cache -a <a14-24> ping",
    f"npm config set //registry.example.com/:_authToken {UUID}",
    "machine example.com login me password <a14-24>", "  password <a14-24>",
    "aws configure set aws_secret_access_key <b40>", "gh secret set DEPLOY --body <a32>",
    "CREATE USER app IDENTIFIED BY '<p14-24>';", "set -gx API_TOKEN <h32>",
    '"auth": "<b40>"', "https://files.example.com/a?sv=2024&sig=<a43>%3D", "wandb login <h40>",
]

KEYS = {"RSA ": 64, "": 64, "EC ": 64, "ENCRYPTED ": 64, "OPENSSH ": 70}

# What may happen to any line, and so to each row of a key.
CARRIERS = [
    lambda line: line,
    lambda line: "+" + line,
    lambda line: "2026-03-01T10:15:42.123Z web-1 | INFO " + line,
    lambda line: line + "\r",
    lambda line: f"\x1b[32m{line}\x1b[0m",
    lambda line: json.dumps({"log": line + "\n", "stream": "stdout"}),
    lambda line: json.dumps({"msg": f"\x1b[31m{line}\x1b[0m"}),
]


class Case(NamedTuple):
    kind: str
    text: str
    secrets: list

    def survives_in(self, output):
        return any(secret[at:at + 12] in output
                   for secret in self.secrets for at in range(len(secret) - 11))


def expand(random, template):
    """The text, and its random parts."""
    parts = []

    def fill(match):
        length = random.randint(int(match[2]), int(match[3] or match[2]))
        parts.append("".join(random.choices(ALPHABETS[match[1]], k=length)))
        return parts[-1]

    return re.sub(r"<(\w)(\d+)(?:-(\d+))?>", fill, template), parts


def private_key(random, label="RSA ", width=64):
    """Its lines, armour included."""
    body = base64.b64encode(random.randbytes(random.randint(120, 1200))).decode()
    begin, end = (f"-----{edge} {label}PRIVATE KEY-----" for edge in ("BEGIN", "END"))
    return [begin, *(body[at:at + width] for at in range(0, len(body), width)), end]


def _shape(random):
    template = random.choice(SHAPES)
    token, parts = expand(random, template)
    return template, [random.choice(SHAPE_PLACES).format(token)], parts


def _assignment(random):
    template, names = random.choice(list(NAMES.items()))
    value, form = expand(random, template)[0], random.choice(ASSIGNMENTS)
    return form, [form.format(random.choice(names), value)], [value]


def _command(random):
    template = random.choice(COMMANDS)
    line, parts = expand(random, template)
    return template, [line], parts


def _key(random):
    lines = private_key(random, *random.choice(list(KEYS.items())))
    in_json = [json.dumps({"private_key": "\n".join(lines) + "\n"})]
    return "private key", random.choice([lines, lines, in_json]), lines[1:-1]


def secret_cases(random, count):
    for make in random.choices([_shape, _assignment, _command, _key], [9, 6, 4, 1], k=count):
        kind, lines, secrets = make(random)
        yield Case(kind, "\n".join(map(random.choice(CARRIERS), lines)), secrets)
