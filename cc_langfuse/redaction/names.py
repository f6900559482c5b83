"""What the name of a variable, key, header or flag says about its value."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache


class Secrecy(IntEnum):
    NONE = 0
    # `key`, `token_a`: a secret only if it looks generated, and is no hash or id.
    POSSIBLE = 1
    # `token`, `stripe_key`: a secret if it looks generated.
    LIKELY = 2
    # `password`, `api_key`: any literal is a secret.
    CERTAIN = 3


CHINESE = "密码|密碼|口令|密钥|密鑰|秘钥|令牌|パスワード|비밀번호"
# Every name that `secrecy` accepts holds one of these.
STEMS = "pass|pwd|_pw|secret|token|key|auth|cred|psk|salt|pepper|session|sessid|cookie|_pat|_pin|mnemonic|jwt|bearer"

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CERTAIN = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|secret|mnemonic|requirepass|masterauth|(?:store|key|ssh|db)pass"
    r"|(?:api|app|access|secret|private|account|master|encryption|signing|license|subscription|shared|auth)_?key"
    r"|(?:api|access|auth|refresh|bearer|bot|session|security|private|oauth|personal)_?token"
    r"|secret_key_base|client_key_data|_(?:pass|pwd|pw|psk))$"
)
_LIKELY = re.compile(
    r"(?:token|_key|(?:^|_)(?:pass|pwd|psk|auth|authorization|creds?|credentials?|jwt|bearer|cookie|salt|pepper)"
    r"|_pat|_pin|(?:api_?keys|secrets|passwords)|sessid|jsessionid|^sessionid)$"
)
_POSSIBLE = re.compile(r"key$|(?:^|_)session$|(?:^|_)(?:password|passwd|secret|token|api_?key|key|pass)_")
# Names that are about a secret, or use one of its words in another sense.
_HARMLESS = re.compile(
    r"(?:^|_)(?:public|pub|publishable|primary|foreign|sort|partition|cache|idempotency|storage|object|row|query"
    r"|translation|routing|dedupe?|unique|lookup|site|host|gpg|page|next|continuation|cancel|cancellation|sync"
    r"|eos|bos|pad|unk|sep|cls|mask|first|last)_?(?:key|token)$"
    r"|^(?:is|has|use|show|hide|no|require|requires|allow|enable|ask|forgot|invalid|missing|wrong|incorrect)_"
    r"|^(?:first|second|single|multi|render|one|two|by|low|high|test|tests|should|must|all|old)_pass$"
    r"|_(?:id|ids|name|file|path|dir|url|uri|endpoint|type|count|length|len|size|hash|digest|sha|fingerprint|prefix"
    r"|field|label|header|env|var|ref|arn|version|limit|usage|regex|pattern|address|uuid|at|time|expiry|ttl)$"
)


@lru_cache(maxsize=2048)
def secrecy(name: str) -> Secrecy:
    if re.search(f"(?:{CHINESE})$", name):
        return Secrecy.CERTAIN
    words = "_".join(_WORD.findall(name)).lower()
    if _HARMLESS.search(words):
        return Secrecy.NONE
    if _CERTAIN.search(words):
        return Secrecy.CERTAIN
    if _LIKELY.search(words):
        return Secrecy.LIKELY
    return Secrecy.POSSIBLE if _POSSIBLE.search(words) else Secrecy.NONE
