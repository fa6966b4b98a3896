"""Lines that hold no secret, chosen to resemble those that do. See fake_secrets for templates."""
from .fake_secrets import CARRIERS, UUID, expand

LINES = r"""
GH_TOKEN=
export API_KEY=""
USE_TOKEN=true
"password": null,
"secret": false
PIN_TOKEN=3
GH_TOKEN=$GITHUB_TOKEN
export DB_PASSWORD="${DB_PASSWORD}"
export GH_TOKEN=$(gh auth token)
token: ${{ secrets.GITHUB_TOKEN }}
password: "{{ vault_db_password }}"
docker login -u me -p "$REGISTRY_PASSWORD"
curl -H "Authorization: Bearer $TOKEN" localhost
curl -H "Authorization: token ${GH_TOKEN}" localhost
curl -u "$USER:$PASSWORD" localhost
postgres://app:${DB_PASSWORD}@db/app
Authorization: Bearer <token>
API_KEY=your-api-key-here
password: ********
"auth-token": "5.0.2",
"jsonwebtoken": "^9.0.2",
"js-tokens": "^3.0.0 || ^4.0.0"
npm http fetch GET 200 https://npm.example.com/@scope/auth-token 12ms
http://localhost:4873/@scope/name
DB_PASSWORD_FILE=/run/secrets/db_password
SECRETS_DIR=/etc/app/<a12>
TOKEN_URL=https://login.example.com/oauth2/token
SECRET_NAME=prod/<s16>
max_tokens=4096
"input_tokens": <d7>,
TOKENIZERS_PARALLELISM=false
GIT_AUTHOR_NAME=Mona
PWD=/home/me/<a16>
OLDPWD=/tmp/tmp.<a10>
SSH_AUTH_SOCK=/tmp/ssh-<a12>/agent.<d4>
key: <h32>
"key": "<a24>"
Cache restored from key: Linux-cache-key-<h64>
GPG_KEY=<h40>
PUBLIC_KEY=<b43>=
"nextPageToken": "<u40>"
GOOGLE_APPLICATION_CREDENTIALS=/home/me/.config/gcloud/<s12>.json
PRIVATE_KEY=~/.ssh/id_ed25519
echo "$PASSWORD" | docker login --password-stdin registry.example.com
docker run -u 1000:1000 -p 8080:80 app
docker run --user www-data:www-data app
docker run -u $(id -u):$(id -g) app
git push -u origin main:release
mysql -u root -p app
mkdir -p build/<h12>
ssh -p 2222 git@example.com
  --password PASSWORD   the password to connect with
  --password string     Password for the registry
  --token=<token>       authenticate with this token
Use --password to give the password on the command line.
Enter your password:
error: invalid token: signature has expired
Password: required
SyntaxError: Unexpected token: punctuation
remote: Support for password authentication was removed.
The Authorization: Bearer header is missing
Basic authentication is deprecated
PASS: tests/unit/<h16>.sh
token = lexer.next_token()
def connect(host, password=None, token=token):
    password: str
const apiKey = process.env.API_KEY;
self.password = password
if (token == TOKEN_EOF) return;
commit <h40>
<h7> Refresh the token before it expires
revoked token UUID
request_id=UUID
Digest: sha256:<h64>
docker://alpine:3.20@sha256:<h64>
"integrity": "sha512-<b86>==",
pkg/module.py,sha256=<u43>,<d4>
golang.org/x/oauth2 v0.21.0 h1:<b43>=
256 SHA256:<b43> me@laptop (ED25519)
ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI<b43> me@laptop
sk-ecdsa-sha2-nistp256-cert-v01@openssh.com
-----BEGIN CERTIFICATE-----
-----BEGIN PUBLIC KEY-----
<b64>
//# sourceMappingURL=data:application/json;base64,eyJ2ZXJzaW9uIjoz<b120>
task-<a40> disk-<h32> risk-<u48>
npm_config_global_prefix=/usr/local npm_package_devDependencies_typescript=5
from huggingface_hub import hf_hub_download
pip install sk-learn-compatible-estimators-for-time-series
io.jsonwebtoken:jjwt-api-0.12.5
implementation 'io.jsonwebtoken:jjwt-impl:0.12.5'
[INFO] +- com.example:auth-token:jar:2.1.0:compile
pulling example/refresh-token:alpine-3.20
authorization: Bearer
Authorization: Basic
headers = {"Authorization": "Bearer " + token}
"token_type": "Bearer",
invalid token request_id=UUID
Fix the token <h40>
token_id: <a24>
secret_hash = "<h64>"
cache_key = "<h32>"
cache miss for key <a24>
"idempotencyKey": "UUID"
gpg: using RSA key 4AEE18F83AFDEB23
PublicKeyToken=<h16>
UNIQUE KEY UNIQ_<h16> (email)
Creating network api-UUID
api: <h40>
wrote /tmp/secret-<h32>
src/auth.c:1234:main:token:parsed by the lexer
daemon:*:19000:0:99999:7:::
example.com/lexer/token v1.1.0 h1:<b43>=
example.com/credential-helpers v0.9.8/go.mod h1:<b43>=
class Vector_v32i32_v32i32v16i32v16i32_Intrinsic;
DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
/nix/store/<s32>-openssl-3.0.13/lib
https://docs.example.com/document/d/<u44>/edit
dist/assets/<a32>.js
SPREADSHEET_ID=<u44>
{"id": "resp_<h48>", "call_id": "call_<a24>"}
{"projectId":"prj_<a28>","orgId":"team_<a24>"}
created cus_<a14> and pi_<a24>
STRIPE_PUBLISHABLE=pk_live_<a48>
ETag: "<a32>"
<script nonce="<a32>">
traceparent: 00-<h32>-<h16>-01
example.com/mod v0.0.0-20240101120000-<h12>
<h64>  token.c
libfoo = "<h40>"
container=<h64> tenant=UUID
PublicKey = <b43>=
Größe: 12 µs → ✓ 完了
""".replace("UUID", UUID).strip("\n").split("\n")


def innocent_lines(random, count):
    for template in random.choices(LINES, k=count):
        yield random.choice(CARRIERS)(expand(random, template)[0])
