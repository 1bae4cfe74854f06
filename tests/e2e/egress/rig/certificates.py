"""A certificate authority for the test's servers."""

import datetime
import uuid

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def _name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _draft(subject, issuer, key, days):
    now = datetime.datetime.now(datetime.UTC)
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - datetime.timedelta(days=10),
        not_valid_after=now + datetime.timedelta(days=days),
    )


class Authority:
    def __init__(self, folder, name):
        self.folder = folder
        self.name = _name(name)
        self.key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(self.name, self.name, self.key, 10)
        draft = draft.add_extension(x509.BasicConstraints(True, None), True)
        self.path = folder / f"{name}.pem"
        self.path.write_bytes(draft.sign(self.key, hashes.SHA256()).public_bytes(PEM))

    def issue(self, host, days=10):
        """The path of a file with the key and the certificate."""
        key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(_name("server"), self.name, key, days)
        draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False)
        path = self.folder / f"{uuid.uuid4().hex}.pem"
        path.write_bytes(
            key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
            + draft.sign(self.key, hashes.SHA256()).public_bytes(PEM)
        )
        return path
