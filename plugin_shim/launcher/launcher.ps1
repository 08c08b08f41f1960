# jev-compaction for @CLIENT@: starts it behind the pruning proxy. `jev-compaction uninstall` removes this file.
$program = @PYTHON@
$own = @('-EP', '-m', 'bridge.cli.launcher', '@CLIENT@', '-')
try { & $program -EP -c 'import bridge.cli.launcher' 2>&1 | Out-Null; $isThere = $LASTEXITCODE -eq 0 } catch { $isThere = $false }
if (-not $isThere) {
    # The package is gone, so the client starts as it would have without this folder.
    $others = Get-Command @CLIENT@ -All -CommandType Application, ExternalScript
    $program = @($others | Where-Object { (Split-Path $_.Source) -ne $PSScriptRoot })[0].Source
    $own = @()
}
if ($MyInvocation.ExpectingInput) { $input | & $program @own @args } else { & $program @own @args }
exit $LASTEXITCODE
