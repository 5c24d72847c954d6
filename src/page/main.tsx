// Starts the page of `driftgate ui`.
import { render } from 'preact';
import { GuardedApp } from './app.js';

const root = document.getElementById('app');
if (root) {
  root.replaceChildren();
  render(<GuardedApp />, root);
}
