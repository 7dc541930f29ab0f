#!/bin/bash
exec perl - <<'END'
use strict;
use Fcntl;
use SDBM_File;
tie my %seen, "SDBM_File", "seen", O_RDWR | O_CREAT, 0644 or die $!;
open my $spool, "+>", undef or die $!;
for my $step (1 .. 30) {
  $seen{$step % 7} += $step;
  syswrite $spool, "$step ";
  select undef, undef, undef, 0.04;
}
seek $spool, 0, 0;
print <$spool>, map("$_=$seen{$_} ", sort keys %seen), "\n";
END
