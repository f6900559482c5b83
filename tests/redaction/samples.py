"""Texts with and without secrets.

In a shape, «20» is 20 random letters and digits; «^20» has capitals, «#20» hex digits, «+20» base64 and «-20»
URL-safe base64. ⟦This⟧ is a secret that a person chose.
"""

import re
import string

_ALNUM = string.ascii_letters + string.digits
_ALPHABETS = {
    "": _ALNUM,
    "^": string.ascii_uppercase + "234567",
    "#": "0123456789abcdef",
    "+": _ALNUM + "+/",
    "-": _ALNUM + "-_",
}


def fill(shape, chance):
    """The text, and the parts of it that must not survive."""
    parts = []

    def make(match):
        parts.append(match[3] or "".join(chance.choices(_ALPHABETS[match[1]], k=int(match[2]))))
        return parts[-1]

    return re.sub(r"«([\^#+-]?)(\d+)»|⟦(.*?)⟧", make, shape), parts


def _armour(label, body):
    return f"-----BEGIN {label}-----\n{body}\n-----END {label}-----"


TOKENS = """
fw_«24»
sk-ant-api03-«-93»AA  sk-ant-oat01-«-95»  sk-ant-admin01-«-93»  sk-proj-«-74»T3BlbkFJ«-74»  sk-svcacct-«-90»  sk-«48»
sk-«#32»  sk-or-v1-«#64»  sk-lf-«#8»-«#4»-«#4»-«#4»-«#12»  sk_«#48»  hf_«34»  gsk_«52»  r8_«37»  xai-«80»  pplx-«48»
nvapi-«-64»  lsv2_pt_«#32»_«#10»  tvly-dev-«32»  ABSK«+110»  «#32».«16»  AKIA«^16»  ASIA«^16»  IQoJb3JpZ2lu«+300»
AIza«-35»  ya29.«-120»  GOCSPX-«-28»  1//0«-90»  LTAI«20»  AKID«32»  dop_v1_«#64»  dapi«#32»  HRKU-«-60»  fo1_«-43»
hvs.«-90»  dp.st.dev.«43»  tskey-auth-«12»-«32»  sbp_«#40»  pscale_pw_«-43»  «14».atlasv1.«67»  «3»8Q~«34»
ghp_«36»  gho_«36»  ghs_«36»  github_pat_«22»_«59»  glpat-«-20»  glrt-«-20»  npm_«36»  pypi-AgEI«-120»
dckr_pat_«-27»  ATATT3«-180»=«^8»  PMAK-«#24»-«#34»  sha256~«-43»  glsa_«32»_«#8»  sntrys_«+120»  NRAK-«^27»
sk_live_«24»  rk_test_«99»  whsec_«32»  shpat_«#32»  sq0atp-«-22»  SG.«-22».«-43»  key-«#32»  SK«#32»  «#32»-us14
xoxb-1234567890-1234567890-«24»  xoxp-1-«40»  xapp-1-A«^10»-1234567890-«#64»  ntn_«46»  lin_api_«40»  figd_«-40»
123456789:AA«-33»  M«23».«-6».«-38»  AGE-SECRET-KEY-1«^58»  eyJhbGciOiJIUzI1NiJ9.eyJ«-60».«-43»
eyJ«-30».«-60».«-16».«-80».«-22»
https://hooks.slack.com/services/T«^8»/B«^8»/«24»  https://discord.com/api/webhooks/123456789012345678/«-68»
https://open.larksuite.com/open-apis/bot/v2/hook/«#8»-«#4»-«#4»-«#4»-«#12»
https://oapi.dingtalk.com/robot/send?access_token=«#64»  https://api.telegram.org/bot123456789:AA«-33»/getMe
https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=«#8»-«#4»-«#4»-«#4»-«#12»
https://x.webhook.office.com/webhookb2/«#8»@«#8»/IncomingWebhook/«#32»
""".split()  # noqa: SIM905

PRIVATE_KEYS = [
    _armour("RSA PRIVATE KEY", "«+64»\n«+64»\n«+10»=="),
    _armour("PRIVATE KEY", "«+64»"),
    _armour("EC PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,«#32»\n\n«+64»\n«+64»"),
    _armour("PGP PRIVATE KEY BLOCK", "Version: 2\nComment: a key\n\n«+64»\n«+64»\n«+12»\n=«+4»"),
    _armour("OPENSSH PRIVATE KEY", "«+70»\n«+70»").replace("\n", "\r\n"),
    _armour("PRIVATE KEY", "«+64»\n«+64»").replace("\n", " "),
    _armour("PRIVATE KEY", "«+1600»"),
    '"private_key": "' + _armour("PRIVATE KEY", "«+64»\n«+64»\n«+12»").replace("\n", "\\n") + '\\n",',
    "\n".join(f"{n:6}→{line}" for n, line in enumerate(_armour("PRIVATE KEY", "«+64»\n«+64»\n«+9»").split("\n"), 8)),
    "\n".join(f"{n}\t{line}" for n, line in enumerate(_armour("PRIVATE KEY", "«+64»\n«+64»").split("\n"), 1)),
    "\n".join(f"deploy/keys/id.pem-3-{line}" for line in _armour("PRIVATE KEY", "«+64»\n«+64»").split("\n")),
    "\n".join(f'    "{line}\\n" +' for line in _armour("PRIVATE KEY", "«+64»\n«+64»").split("\n")),
    "-----BEGIN " + "RSA PRIVATE KEY-----\n«+64»\n«+64»\n«+30»",
    "«+64»\n«+64»\n«+20»\n-----END " + "RSA PRIVATE KEY-----",
    "PuTTY-User-Key-File-3: ssh-rsa\nPrivate-Lines: 2\n«+64»\n«+40»\nPrivate-MAC: 00",
    "b3BlbnNzaC1rZXktdjE«+51»\n«+70»",
    "client-key-data: LS0tLS1CRUdJTiBSU0EgUFJJVkFUR«+400»",
]

_PLACED = r"""
The password for the admin account is «16»
API Key (prod): «32»
Your new token is:⏎⏎    «40»
A temporary password is generated for root@localhost: «16»
Unseal Key 1: «44»
the password is "⟦swordfish⟧"
password: ⟦admin⟧
pwd=⟦qwerty⟧
账号bob，密码⟦Abc123⟧
密码 ⟦123456⟧
AKIA«^16»,«+40»
cargo login «35»
twine upload -u bob -p «20»
lftp -u bob,«12» ftp.example
http -a bob:«12» example.com
rabbitmqctl add_user bob «12»
DriverManager.getConnection(url, "root", "«12»")
Fernet(b"«-43»=")
passwords:⏎  - «20»⏎  - «20»
"apiKeys": ["«24»", "«25»"]
{"kty":"RSA","d":"«-200»"}
vault login «26»
mvn -Dsonar.login=«#40» verify
smbclient //files/share -U bob%«12»
root:$6$«16»$«86»:19000:0:99999:7:::
bob:$apr1$«8»$«22»
Passwort: ⟦Sommer2024⟧
contraseña: «16»
Пароль: «16»
postgres://app:«16»@db.example.com:5432/shop
redis://:⟦hunter2⟧@cache:6379/0
mongodb+srv://app:⟦p@ss:w0rd!⟧@cluster.example.net/db
amqp://app:⟦9ab/cd+ef⟧@shard.example.com
https://«#40»@git.example.com/a/b.git
{"url":"mysql:\/\/root:«16»@db"}
app:⟦hunter2⟧@tcp(db:3306)/shop
jdbc:oracle:thin:scott/⟦tiger⟧@db:1521
jdbc:postgresql://db/shop?user=app&password=⟦sesame⟧&ssl=true
Server=db;User Id=sa;Password=⟦Sesame⟧;Initial Catalog=shop
Driver={x};Uid=sa;Pwd=⟦sesame⟧;
AccountName=a;AccountKey=«+86»==;EndpointSuffix=core.windows.net
https://a.example.com/f?sv=2022&sig=«43»%3D
https://a.example.com/v1?api_key=«#32»&page=2
https://a.example.com/cb?code=«30»&state=1
https://a.example.com/?token=«#8»-«#4»-«#4»-«#4»-«#12»
Authorization: Bearer «40»
authorization: token «#40»
Proxy-Authorization: Basic ⟦YWRtaW46aHVudGVyMg==⟧
curl -H "Authorization: Bearer «-24»" https://example.com
headers = {"Authorization": "Token «#40»"}
req.Header.Set("Authorization", "«32»")
x-api-key: «32»
curl -H 'X-Auth-Token: «#32»' example.com
PRIVATE-TOKEN: «20»
Ocp-Apim-Subscription-Key: «#32»
Cookie: theme=dark; sid=«24»; csrftoken=«32»
Set-Cookie: id=«24»; Path=/; HttpOnly
curl -b 'connect.sid=«32»' example.com
psql --password ⟦sesame⟧ -h db
tool --api-key=«20» run
tool --db-password "⟦two words⟧" run
tool --token «#40»
["tool", "--password", "⟦sesame⟧"]
mysql -u root -p⟦hunter2⟧ shop
mysqldump -h db -p'⟦two words⟧' shop
curl -sS "https://example.com/?a=1&b=2" -H 'Accept: a; q=1' -u admin:⟦sesame⟧
curl --user "admin:«16»" example.com
curl -u «32»: example.com
sshpass -p ⟦sesame⟧ ssh -p 22 host
docker login -u me -p «16» registry.example.com
redis-cli -h cache -a ⟦sesame⟧ ping
echo "⟦sesame⟧" | sudo -S ls
openssl rsa -passin pass:⟦sesame⟧
keytool -storepass ⟦sesame⟧
aws configure set aws_secret_access_key «+40»
AWS Secret Access Key [None]: «+40»
aws_secret_access_key = «+40»
DB_PASSWORD=«16»
DB_PASSWORD=⟦sesame⟧
DB_PASSWORD=⟦x9(Kq2[z#;a&b⟧
DB_PASS=⟦123456⟧
PGPASSWORD=⟦sesame⟧ psql
API_KEY_PROD=«#32»
STRIPE_KEY=«24»
export SECRET_KEY='⟦django-insecure-a!b@c#d$e%f^g&h*(i)⟧'
export CI_JOB_TOKEN="«20»"
SECRET_KEY_BASE=«#128»
ENV API_TOKEN «20»
$env:API_KEY = "«20»"
      - POSTGRES_PASSWORD=⟦sesame⟧
  password: ⟦sesame⟧
  password: ⟦Summer2024!⟧
  password: ⟦P@ssw0rd⟧ # rotate
  password: «16»
  password: ⟦super-secret-pw⟧
  client-secret: '«-32»'
  token: «#40»
  api_key: >-⏎    «32»
  - name: DB_PASSWORD⏎    value: "⟦sesame⟧"
12→  - name: API_TOKEN⏎13→    value: «20»
password = ⟦sesame⟧
spring.datasource.password=⟦sesame⟧
{"client_secret": "«32»"}
{"password":"⟦a\"b c⟧","user":"x"}
"{\"accessToken\":\"«32»\"}"
{"auths":{"r.example.com":{"auth":"«+40»"}}}
{"name": "API_KEY", "value": "«20»"}
passphrase = "⟦correct horse battery staple⟧"
const apiKey = '«20»';
const apiKey =⏎  "«40»";
apiKey := "«20»"
API_KEY: str = "«20»"
const TOKEN: &str = "«20»";
connect(user="app", password="⟦sesame⟧")
'password' => '⟦sesame⟧',
auth: { user: "me", pass: "⟦hunter2⟧" }
os.environ["API_KEY"] = "«20»"
os.getenv("DB_PASSWORD", "⟦sesame⟧")
define('DB_PASSWORD', '⟦sesame⟧');
requests.get(url, auth=("admin", "⟦sesame⟧"))
builder.setPassword("⟦sesame⟧")
const pw = process.env.DB_PASSWORD || '⟦sesame⟧';
headers.auth = 'Bearer ' + '«32»'
jwt.sign(payload, "⟦sesame⟧")
char password[] = "⟦sesame⟧";
variable "db_password" {⏎  type = string⏎  default = "⟦sesame⟧"⏎}
CHAT_WEBHOOK_URL=https://chat.example.com/hooks/«26»
next=%2Fcb%3Fclient_secret%3D«32»%26a
SK=«32»
<key>APIKey</key>⏎<string>«32»</string>
<string name="maps_api_key">«32»</string>
<password>⟦sesame⟧</password>
<add key="ClearTextPassword" value="«16»" />
<user name="tomcat" password="⟦sesame⟧"/>
//registry.example.com/:_authToken=«#8»-«#4»-«#4»-«#4»-«#12»
_auth=«+30»==
machine example.com login me password ⟦sesame⟧
machine example.com⏎  login me⏎  password «16»
db.example.com:5432:shop:app:⟦sesame⟧
CREATE USER app WITH PASSWORD '⟦sesame⟧';
ALTER USER app IDENTIFIED BY '⟦sesame⟧';
PrivateKey = «+43»=
seed phrase: ⟦lamp river stone cloud eagle paper night sugar table green horse window⟧
**Password:** ⟦hunter2⟧
Forgot it? password: ⟦hunter2⟧
The password is ⟦hunter2⟧.
My API key is «#32», please use it
API key: «#32»
数据库密码是⟦Abc12345⟧，请连接
密码：⟦sesame⟧。
账号admin，密码⟦Abc12345⟧
api key 是 «32»
我的token是«32»，别泄露
设置password=«16»然后重启
␛[1mDB_PASSWORD␛[0m=␛[32m«16»␛[0m
␛[01;31m␛[Kghp_␛[m␛[K«36»
using␛[32msk-«48»␛[0m
\u001b[32mAKIA«^16»\u001b[0m
"""
PLACED = [shape.replace("⏎", "\n").replace("␛", "\x1b") for shape in _PLACED.strip().split("\n")]

HARMLESS = r"""
The token for the next page is page_2024_01
The password for the admin account is stored in Vault
The token for that commit is 3f786850e387550fdab836ed7e6dc881de23001b
tokens = ["authentication_required", "IdentifierExpression"]
getConnection(url, user, password)
pwd=$(pwd)
arn:aws:secretsmanager:us-east-1:123456789012:secret:prod/db-AbCdEf
vault login -method=userpass
Passwort: erforderlich
senha = senha_atual
commit 9fceb02d0ae598e95dc970b74767f19372d61af8
sha256:2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae
"integrity": "sha512-Qr7Zk1vXy3LmN0pTb8WcJd5Hs2AeUo9Gi4RfKx6VnYq=="
session_id: 6f1c0c52-9a51-4c55-8f0e-0d6f3f1f8a77
key: 6f1c0c52-9a51-4c55-8f0e-0d6f3f1f8a77
cache_key = "9fceb02d0ae598e95dc970b74767f19372d61af8"
toolu_01Vq8ZkT3mXr5NbY7cJw2LdH
max_tokens=4096 input_tokens: 123456 token_count = 12345678
tokenizer = "bert-base-uncased"
password = getpass.getpass()
password = request.form["password"]
    password = entered
self.password = password
const password = req.body.password;
connect(password=password, api_key=api_key)
connect(password=settings.db_password)
    password=db_password,
password: hashedPassword,
password: string;
password: z.string().min(8),
api_key: SecretStr
private_key: Ed25519PrivateKey,
token: str | None = None
secret_key: Optional[str] = None
if password == other:
if (token === "identifier") {
const token = await getToken();
let key = Key::from_bytes(raw);
use auth::Token2Fa;
apiKey: process.env.OPENAI_API_KEY!,
api_key = os.environ.get("API_KEY", "")
data.get("password", None)
fields = ["password", "email"]
<li key={item.id}>
<input type="password" name="password" placeholder="Password">
"password": "Password must be at least 8 characters"
"password": "请输入密码"
密码：请联系管理员
PASSWORD_MIN_LENGTH=12
MAX_TOKEN=4096
type={hidden ? "password" : "search"}
RESET_PASSWORD = "auth/reset-password"
print("password: " + typed + " token: " + token)
vault.getSecret("database")
sed -i 's/password=.*/password=x/' app.ini
PASSWORD_FILE=/run/secrets/db
PRIVATE_KEY=~/.ssh/id_ed25519
PWD=/home/dev/shop
TOKEN_URL=https://example.com/oauth2/token
DB_PASSWORD=${DB_PASSWORD}
DB_PASSWORD=$DB_PASSWORD
DB_PASSWORD=
API_KEY=your-api-key-here
API_KEY=<your key>
TOKEN=$(cat token.txt)
GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
password: "{{ vault_password }}"
password: ********
id-token: write
secretName: tls-cert-2024
credentials: "include"
ANTHROPIC_API_KEY=sk-ant-...
sk-ant-api03-xxxxxxxxxxxxxxxxxxxxxxxx
Authorization: Bearer $TOKEN
Authorization: Bearer <token>
headers["Authorization"] = f"Bearer {token}"
Bearer authentication is described below. Basic functionality works.
postgres://user:password@localhost/db
postgres://app:${PASSWORD}@db/shop
http://localhost:5173/@vite/client
http://localhost:3000?email=me@example.com
docker://alpine:3.20@sha256:0123abcd
git@github.com:owner/repo.git ssh://git@example.com:22/repo
mysql -u root -p shop
mkdir -p build && docker run --name mongo -p 27017:27017 mongo
docker run -u 1000:1000 image
Pass the --password option or --token TOKEN.
docker login --password-stdin registry.example.com
The password is incorrect, and the token is expired.
--- PASS: TestParseV2Config (0.00s)
risk-assessment-and-mitigation-plan-2024.md
sk-learn-compatible-estimator-interface
if line.startswith("-----BEGIN PRIVATE KEY-----"): return parse_private_key_material(line)
ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIQr7Zk1vXy3LmN0pTb8WcJd5Hs2AeUo9Gi4RfKx6VnYq dev@laptop
public_key = "Qr7Zk1vXy3LmN0pTb8WcJd5Hs2AeUo9G"
""".strip().split("\n")
