"""Whole credential files lose their secrets, and not a byte besides.

Each sample marks its secrets as «secret». The templates are those of fake_secrets.
"""
import base64
import random
import re

import pytest

from support.fake_secrets import UUID, expand, private_key


def encoded(text):
    return base64.b64encode(text.encode()).decode()


KEY = private_key(random.Random(1), "")
KEY_ROWS = "\n".join([KEY[0], *(f"«{row}»" for row in KEY[1:-1]), KEY[-1]])
KEY_IN_JSON = f'"{KEY[0]}\\n«' + "\\n".join(KEY[1:-1]) + f'»\\n{KEY[-1]}\\n"'
CERTIFICATE = encoded("-----BEGIN CERTIFICATE-----\n" + "\n".join(KEY[1:3]))

FILES = {
    ".env": f"""
PORT=3000
NODE_ENV=production
DATABASE_URL=postgres://app:«<a16>»@localhost:5432/app
REDIS_URL=redis://localhost:6379/0
DB_PASSWORD=«swordfish» # local
SESSION_SECRET="«keyboard cat»"
APP_KEY=«base64:<b43>=»
HASH_SALT='«<a24>»'
STRIPE_KEY=«<a32>»
acme_key=«<h32>»
ACME_TOKEN=«v1.0-<a32>»
MAILCHIMP_API=«<h32>-us13»
ALERT_WEBHOOK_URL=https://chat.example.com/hooks/«<s26>»
BUNDLE_GEMS__ACME__EXAMPLE=robin:«<a32>»
NPM_TOKEN=${{NPM_TOKEN}}
TOKEN_TTL=3600
CLIENT_ID={UUID}
GIT_SHA=<h40>
SIGNING_KEY="{KEY_ROWS}"
""",
    ".envrc": """
use flake
dotenv_if_exists .env.local
export AWS_PROFILE=work
export GH_TOKEN=$(gh auth token --user robin)
export VAULT_TOKEN="«<a26>»"
export API_KEY=${API_KEY:-«<a32>»}
export DEPLOY_TOKEN=\\
«<a32>»
PATH_add bin
""",
    ".npmrc": f"""
@acme:registry=https://npm.example.com/
//npm.example.com/:_authToken=«{UUID}»
//other.example.com/:_authToken=${{NPM_TOKEN}}
//third.example.com/a/:username=robin
//third.example.com/a/:_password="«{encoded('swordfish')}»"
_auth = «{encoded('me:pass')}»
always-auth=true
auth-type=legacy
""",
    ".yarnrc": f"""
registry "https://npm.example.com/"
"//npm.example.com/:_authToken" "«{UUID}»"
_authToken «<h40>»
lastUpdateCheck 1700000000000
""",
    ".yarnrc.yml": f"""
nodeLinker: node-modules
npmScopes:
  acme:
    npmAlwaysAuth: true
    npmAuthToken: «{UUID}»
  other:
    npmAuthIdent: "«robin:swordfish»"
  third:
    npmAuthToken: "${{NPM_TOKEN:-}}"
yarnPath: .yarn/releases/yarn-4.1.0.cjs
""",
    ".pypirc": """
[distutils]
index-servers =
    acme
[acme]
username = __token__
password = «correct horse battery»
[other]
password: «<p20>7»
""",
    "pip.conf": """
[global]
index-url = https://robin:«<a20>»@pypi.example.com/simple
extra-index-url =
    https://«<a32>»@more.example.com/simple
timeout = 60
""",
    ".netrc": """
machine example.com login robin password «pw1»
machine api.example.com
  login robin@example.com
  password «swordfish»

machine git.example.com login «<h40>» password x-oauth-basic
default
login anonymous
password "«two words»"
""",
    ".git-credentials": """
https://robin:«<h40>»@git.example.com
https://robin%40example.com:«p%40ss»@git.example.com
https://«<a32>»:x@git.example.com
""",
    ".pgpass": r"""
# hostname:port:database:username:password
localhost:5432:*:postgres:«swordfish»
db.example.com:25060:app:robin:«a\:b<a12>»
*:*:*:robin:«two words»
""",
    "git config": f"""
[user]
\tsigningkey = 3AA5C34371567BD2
[remote "origin"]
\turl = https://x-access-token:«<a40>»@git.example.com/a/b.git
\tpushurl = https://«<h40>»@git.example.com/a/b.git
\tfetch = +refs/heads/*:refs/remotes/origin/*
[remote "azure"]
\turl = https://acme@dev.example.com/acme/a/_git/b
[http "https://git.example.com/"]
\textraheader = AUTHORIZATION: basic «{encoded('x-access-token:swordfish')}»
\textraHeader = "PRIVATE-TOKEN: «<u20>»"
[url "https://oauth2:«<u20>»@git.example.com/"]
\tinsteadOf = git@git.example.com:
[credential]
\thelper = "!f() {{ echo username=robin; echo password=«<a20>»; }}; f"
\tuseHttpPath = true
[sendemail]
\tsmtppass = «swordfish»
""",
    "Docker's config.json": f"""{{
  "auths": {{
    "registry.example.com": {{"auth": "«{encoded('me:pw')}»", "email": "me@example.com"}},
    "other.example.com": {{
      "auth": "«{encoded('robin:correct horse')}»",
      "identitytoken": "«<a60>»"
    }}
  }},
  "credsStore": "desktop",
  "credHelpers": {{"123456789012.dkr.ecr.example.com": "ecr-login"}}
}}""",
    "kubeconfig": f"""
apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: {CERTIFICATE}
    server: https://10.0.0.1:6443
kind: Config
users:
- name: admin
  user:
    client-certificate-data: {CERTIFICATE}
    client-key-data: «{encoded(chr(10).join(KEY))}»
    client-key: /home/robin/admin.key
    token: «<s6>.<s16>»
- name: other
  user:
    token: >-
      «<a64>»
    password: |
      «swordfish»
    username: robin
""",
    "AWS credentials": """
[default]
aws_access_key_id = «AKIA<U16>»
aws_secret_access_key = «<b40>»
aws_session_token=«<b300>==»
region = eu-west-1
role_arn = arn:aws:iam::123456789012:role/deploy
credential_process = /usr/local/bin/helper
""",
    "gradle.properties": """
org.gradle.jvmargs=-Xmx2g -Dfile.encoding=UTF-8
signing.keyId=24875D73
signing.password=«swordfish»
signing.secretKeyRingFile=/home/robin/.gnupg/secring.gpg
mavenPassword=«two words»
gpr.key=«<h40>»
systemProp.sonar.login=«<h40>»
jjwt=io.jsonwebtoken:jjwt-api:0.12.5
""",
    "settings.xml": """<settings><servers>
  <server><id>a</id><username>robin</username><password>«swordfish»</password></server>
  <server>
    <password>«two words»</password>
    <passphrase><![CDATA[«<a20>»]]></passphrase>
    <privateKey>${user.home}/.ssh/id_rsa</privateKey>
  </server>
  <server>
    <password>${env.MAVEN_PASSWORD}</password>
    <password>
      «<a20>»
    </password>
    <property>
      <name>Private-Token</name>
      <value>«<a20>»</value>
    </property>
    <property><name>Deploy-Token</name><value>«<a20>»</value></property>
  </server>
</servers></settings>""",
    "NuGet.config": f"""<configuration>
  <packageSourceCredentials>
    <acme>
      <add key="Username" value="robin" />
      <add key="ClearTextPassword" value="«swordfish»" />
      <add key="Password" value="«<b120>»" />
    </acme>
    <other><add key="ClearTextPassword" value="%NUGET_TOKEN%" /></other>
  </packageSourceCredentials>
  <apikeys>
    <add key="https://nuget.example.com/v3/index.json" value="«{UUID}»" />
  </apikeys>
</configuration>""",
    "auth.json": """{
    "http-basic": {"repo.example.com": {"username": "robin", "password": "«swordfish»"}},
    "github-oauth": {"github.example.com": "«<h40>»", "other.example.com": "«<h40>»"},
    "gitlab-token": {
        "gitlab.example.com": "«<a20>»"
    },
    "bearer": {
        "repo.example.com": "«<a32>»"
    },
    "gitlab-domains": ["gitlab.example.com"]
}""",
    ".bundle/config": """---
BUNDLE_PATH: "vendor/bundle"
BUNDLE_WITHOUT: "development:test"
BUNDLE_BUILD__PG: "--with-pg-config=/usr/bin/pg_config"
BUNDLE_MIRROR__ALL: "https://mirror.example.com"
BUNDLE_GEMS__ACME__EXAMPLE: "robin:«swordfish»"
BUNDLE_GEM__FURY__EXAMPLE: "«<a20>»"
BUNDLE_GEMS__OTHER__EXAMPLE: "«<h32>»"
BUNDLE_HTTPS://RUBYGEMS__EXAMPLE__COM/ACME/: "robin:«<a32>»"
""",
    "credentials.toml": """
[registry]
token = "«<a32>»"
credential-provider = "cargo:token"
[registries.acme]
token = "«Bearer <a40>»"
""",
    "tfvars": f"""
region      = "eu-west-1"
key_name    = "deploy"
tenant_id   = "{UUID}"
db_password = "«swordfish»"
datadog_key = "«<h32>»"
api_keys = {{
  billing    = "«<a32>»"
  billing_id = "<a32>"
}}
tokens = ["«<a24>»", "«<a24>»"]
admin_token = <<EOT
«<a40>»
EOT
variable "acme_token" {{
  default = "«<a40>»"
}}
""",
    "service account": f"""{{
  "type": "service_account",
  "private_key_id": "<h40>",
  "private_key": {KEY_IN_JSON},
  "client_id": "1<d20>",
  "token_uri": "https://oauth2.example.com/token"
}}""",
    ".mcp.json": f"""{{"mcpServers": {{
  "a": {{"env": {{"ACME_API_KEY": "«<a32>»", "OTHER_TOKEN": "${{OTHER_TOKEN}}", "PORT": "3000"}}}},
  "b": {{"url": "https://mcp.example.com/mcp?apiKey=«{UUID}»",
        "headers": {{"Authorization": "Bearer «<a32>»", "X-Other": "Bearer ${{TOKEN}}"}}}},
  "c": {{"args": ["--access-token", "«<h40>»", "--header", "Authorization:Bearer «<a32>»"]}},
  "d": {{
    "args": [
      "--key",
      "name",
      "--api-key",
      "«{UUID}»",
      "postgresql://app:«swordfish»@localhost/app"
    ]
  }}
}}}}""",
    "PEM": f"{KEY_ROWS}\n",
    "a key without armour": "key:\n«MIIEvQIBADANBgkqhkiG9w0BAQEFAASC<b32>»\n«<b64>»\n",
    "PuTTY": "Public-Lines: 1\nAAAA<b60>\nPrivate-Lines: 1\n«<b48>»\n",
    "Kubernetes": f"""
apiVersion: v1
kind: Secret
metadata:
  ownerReferences:
  - apiVersion: apps/v1
    kind: Deployment
data:
  user: «{encoded('robin')}»
  .dockercfg: >
    «<b60>»
stringData:
  url: $URL
  pin: "«two words»"
type: Opaque
---
apiVersion: v1
kind: ConfigMap
data:
  user: {encoded('robin')}
---
apiVersion: v1
items:
- apiVersion: v1
  data:
    level: info
    commit: <h40>
  kind: ConfigMap
- apiVersion: v1
  data:
    user: «{encoded('robin')}»
    seed: «<b43>=»
  kind: Secret
  metadata:
    annotations:
      applied: |
        {{"apiVersion":"v1","data":{{"user":"«{encoded('robin')}»"}},"kind":"Secret"}}
    uid: {UUID}
kind: List
""",
}


@pytest.mark.parametrize("mark, newline", [("", "\n"), ("\ufeff", "\r\n")], ids=["Unix", "Windows"])
@pytest.mark.parametrize("name", FILES)
def test_a_file_loses_its_secrets_alone(bare_world, name, mark, newline):
    marked = mark + expand(random.Random(1), FILES[name].lstrip())[0].replace("\n", newline)
    result = bare_world.run("redact", input=re.sub("[«»]", "", marked).encode(), text=False)
    assert result.stdout.decode() == re.sub("«[^»]*»", "[REDACTED]", marked)
