import { generateKeyPairSync } from 'node:crypto';
import forge from 'node-forge';

/** Self-signed, so it is its own CA. */
export function clientCertificate(commonName) {
  const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ type: 'pkcs8', format: 'pem' });
  const signer = forge.pki.privateKeyFromPem(key);
  const certificate = Object.assign(forge.pki.createCertificate(), {
    serialNumber: '01',
    publicKey: forge.pki.setRsaPublicKey(signer.n, signer.e),
  });
  Object.assign(certificate.validity, {
    notBefore: new Date(Date.now() - 60_000),
    notAfter: new Date(Date.now() + 86_400_000),
  });
  certificate.setSubject([{ name: 'commonName', value: commonName }]);
  certificate.setIssuer([{ name: 'commonName', value: commonName }]);
  certificate.sign(signer, forge.md.sha256.create());
  return { key, cert: forge.pki.certificateToPem(certificate) };
}
