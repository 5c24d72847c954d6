// The script of an HTML report, which filters rows and switches the theme. It contains no user input.

export const SCRIPT = `
const [filter, quiet, theme, shown] = ['filter', 'quiet', 'theme', 'shown'].map((id) => document.getElementById(id));
const rows = Array.from(document.querySelectorAll('tbody'), (row) => [row, row.textContent.toLowerCase()]);
function apply() {
  const words = filter.value.toLowerCase().split(/\\s+/).filter(Boolean);
  for (const [row, text] of rows) {
    row.hidden = (row.classList.contains('quiet') && !quiet.checked) || !words.every((word) => text.includes(word));
  }
  for (const matrix of document.querySelectorAll('.matrix')) matrix.hidden = !matrix.querySelector('tbody:not([hidden])');
  shown.value = rows.filter(([row]) => !row.hidden).length + ' of ' + rows.length + ' shown';
}
for (const input of [filter, quiet]) input.addEventListener('input', apply);
theme.addEventListener('click', () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  dataset.theme = isDark ? 'light' : 'dark';
});
for (const control of document.querySelectorAll('.tools, #theme')) control.hidden = false;
apply();
`;
