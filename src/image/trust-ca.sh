#!/bin/sh
# Runs once as root in a guest, before its base snapshot, and makes it trust the CA on standard input.
# update-ca-certificates would take many seconds under emulation, so this makes the same files itself.
set -eu

certificate=/usr/local/share/ca-certificates/airlock.crt
bundle=/etc/ssl/certs/ca-certificates.crt

mkdir -p "${certificate%/*}" "${bundle%/*}"
cat >"$certificate"
chmod 644 "$certificate"
cat "$certificate" >>"$bundle"
ln -sf "$certificate" /etc/ssl/certs/airlock.pem
if command -v openssl >/dev/null; then
    ln -sf airlock.pem "/etc/ssl/certs/$(openssl x509 -noout -hash -in "$certificate").0"
fi

# For programs that bring their own list of authorities.
for name in SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT AWS_CA_BUNDLE \
    GRPC_DEFAULT_SSL_ROOTS_FILE_PATH; do
    echo "$name=$bundle"
done >>/etc/environment
cat >>/etc/environment <<END
NODE_EXTRA_CA_CERTS=$certificate
DENO_CERT=$certificate
UV_NATIVE_TLS=1
END

# Chromium reads only its user's NSS database.
if command -v certutil >/dev/null; then
    database=/etc/skel/.pki/nssdb
    mkdir -p "$database"
    certutil -d "sql:$database" -A -t C,, -n Airlock -i "$certificate"
    for home in /root /home/*; do
        [ -d "$home" ] || continue
        cp -R "${database%/*}" "$home/"
        chown -R --reference="$home" "$home/.pki"
    done
fi
