// Notes which test files call each function. A line put at the top of the function calls this.
const { appendFileSync } = require("fs");
const seen = new Set();

process.lorimerReach = (number, scope) => {
  const vitest = scope.__vitest_worker__;
  const jest = vitest ? undefined : scope.expect?.getState?.();
  const file = vitest?.filepath ?? jest?.testPath ?? process.argv[1];
  const key = `${number} ${file} ${vitest?.current?.id ?? jest?.currentTestName}`;
  if (!seen.has(key)) {
    seen.add(key);
    appendFileSync(`${__dirname}/reached`, `${number} ${file}\n`);
  }
};
