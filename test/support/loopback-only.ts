// The global setup that stops the tests of Argo CD at once where another machine could reach it.
export { requireLoopbackOnly as default } from '../../src/control-plane/network-namespace.js';
