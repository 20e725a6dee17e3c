"""Uses the post office through Python's imaplib, then lists every folder and mail.

Usage: client.py HOST:PORT tls|starttls CERTIFICATE USER change|list < PASSWORD
"""

import email
import imaplib
import ssl
import sys
from typing import Any


def ok(response: tuple[str, list[Any]]) -> list[Any]:
    status, data = response
    if status != "OK":
        sys.exit(f"the server said {response}")
    return data


def connect(address: str, security: str, certificate: str) -> imaplib.IMAP4:
    host, port = address.split(":")
    context = ssl.create_default_context(cafile=certificate)
    if security == "tls":
        return imaplib.IMAP4_SSL(host, int(port), ssl_context=context)
    client = imaplib.IMAP4(host, int(port))
    client.starttls(context)
    return client


def change(client: imaplib.IMAP4) -> None:
    ok(client.create("Work/2026"))
    ok(client.append("INBOX", r"(\Deleted)", "", b"Subject: Dropped\r\n\r\nText\r\n"))
    ok(client.append("INBOX", r"(\Draft)", "", b"Subject: Kept\r\n\r\nText\r\n"))
    ok(client.select("INBOX"))
    uid = ok(client.uid("SEARCH", "UNSEEN", "SUBJECT", "curl"))[0].decode()
    ok(client.uid("STORE", uid, "+FLAGS", r"(\Flagged)"))
    ok(client.uid("MOVE", uid, "Work/2026"))
    ok(client.expunge())


def show(client: imaplib.IMAP4) -> None:
    for line in ok(client.list()):
        folder = line.decode().split()[-1].strip('"')
        print(ok(client.status(folder, "(UIDVALIDITY UIDNEXT)"))[0].decode())
        ok(client.select(folder, readonly=True))
        for uid in ok(client.uid("SEARCH", "ALL"))[0].decode().split():
            facts, raw = ok(client.uid("FETCH", uid, "(FLAGS RFC822)"))[0]
            flags = b" ".join(imaplib.ParseFlags(facts)).decode()
            print(folder, uid, flags, email.message_from_bytes(raw)["Subject"])


def main() -> None:
    address, security, certificate, user, step = sys.argv[1:]
    with connect(address, security, certificate) as client:
        client.login(user, sys.stdin.read())
        if step == "change":
            change(client)
        show(client)


if __name__ == "__main__":
    main()
