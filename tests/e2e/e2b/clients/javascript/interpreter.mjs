import assert from 'node:assert/strict'
import { after, test } from 'node:test'

import { Sandbox } from '@e2b/code-interpreter'

const sandbox = await Sandbox.create({ timeoutMs: 600_000 })
after(() => sandbox.kill())

test('variables, output and errors', async () => {
  assert.deepEqual((await sandbox.runCode("x = 20; print('ž')")).logs.stdout, ['ž\n'])
  assert.equal((await sandbox.runCode('x + 1')).text, '21')
  assert.equal((await sandbox.runCode('x / 0')).error.name, 'ZeroDivisionError')
})

test('a chart and a table', async () => {
  const chart = await sandbox.runCode('import matplotlib.pyplot as plt; plt.plot([1, 3]); plt.show()')
  assert.equal(Buffer.from(chart.results[0].png, 'base64').toString('latin1', 1, 4), 'PNG')
  const table = await sandbox.runCode("import pandas; pandas.DataFrame({'a': [1, 2]})")
  assert.deepEqual(table.results[0].data, { a: [1, 2] })
})
