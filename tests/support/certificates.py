"""Server certificates from the test CA, which SANDBOX_CA_FILE makes every sandbox trust."""
import ipaddress
import secrets
import subprocess

from .places import cache


def _alternative_name(host):
    try:
        return f"IP:{ipaddress.ip_address(host)}"
    except ValueError:
        return f"DNS:{host}"


def issue(folder, host, *aliases):
    """Returns a PEM file in folder that holds a key and a certificate for host and aliases."""
    key, extensions, pem = (folder / f"{host}.{ending}" for ending in ("key", "ext", "pem"))
    names = ",".join(map(_alternative_name, (host, *aliases)))
    extensions.write_text(f"subjectAltName={names}\n"
                          "extendedKeyUsage=serverAuth\nauthorityKeyIdentifier=keyid\n")

    def openssl(*arguments, stdin=None):
        return subprocess.run(["openssl", *arguments], input=stdin, capture_output=True,
                              check=True).stdout

    openssl("ecparam", "-genkey", "-name", "prime256v1", "-noout", "-out", key)
    signing_request = openssl("req", "-new", "-key", key, "-subj", f"/CN={host}")
    certificate = openssl("x509", "-req", "-days", "2", "-sha256", "-extfile", extensions,
                          "-CA", cache() / "ca.crt", "-CAkey", cache() / "ca.key",
                          "-set_serial", str(secrets.randbits(63)), stdin=signing_request)
    pem.write_bytes(key.read_bytes() + certificate)
    return pem
